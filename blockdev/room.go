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

// Room asks the system now.
func (f *File) Room() Room {
	if f.raw {
		return Room{}
	}
	return roomOf(f.f)
}
