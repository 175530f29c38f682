package blockdev

// Room describes the file system that holds a regular file. It is the zero value for a
// block device, and where the system does not say.
type Room struct {
	// Total is the size of the file system in bytes.
	Total int64
	// Free is how many bytes a program without privileges can still take, once the holes
	// in the file have been filled.
	Free int64
	// CopyOnWrite says that an overwrite of the file takes new space, and that the file
	// system may keep the old space for long afterwards.
	CopyOnWrite bool
}

// Room asks the system now. It is one of the calls that one goroutine at a time may make, like [File.Extend].
func (f *File) Room() Room {
	if f.raw {
		return Room{}
	}
	room := roomOf(f.f)
	// All of the file may be missing from a report that lags, and a file that is copied on
	// write needs as much again. Where that could matter, have the report brought up to date.
	if size := f.Size(); size != f.countedSize && room.Free < 2*size+2<<30 {
		f.countedSize = size
		countAllocations(f.f)
		room = roomOf(f.f)
	}
	return room
}
