package untorntest

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/blockdev"
	"github.com/untorn-kv/untorn/internal/disk/simdisk"
	"github.com/untorn-kv/untorn/internal/disk/superblock"
)

var newFile = simdisk.Config{Character: simdisk.Conforming, File: true, Size: untorn.MinVolumeSize}

// model is the superblock that Format gave the first disk.
var model struct {
	once sync.Once
	sb   superblock.Superblock
	err  error
}

// format makes an empty volume on a new disk. Format would spend most of a short test's
// time on writing zeros, which the disk already holds. So it runs once, and later disks
// get what else it wrote: the label, and the superblocks with an id of their own.
func format(sim *simdisk.Disk) error {
	model.once.Do(func() { model.sb, model.err = formatInFull(sim) })
	if model.err != nil {
		return model.err
	}
	file, err := sim.Open(blockdev.Options{})
	if err != nil {
		return err
	}
	sb := model.sb
	_, err = rand.Read(sb.VolumeID[:])
	return errors.Join(err, superblock.WriteLabel(file), superblock.Write(file, &sb, 0), file.Close())
}

func formatInFull(sim *simdisk.Disk) (sb superblock.Superblock, err error) {
	if err := untorn.Format(context.Background(), sim.Path(), untorn.FormatOptions{}); err != nil {
		return sb, err
	}
	file, err := sim.Open(blockdev.Options{ReadOnly: true})
	if err != nil {
		return sb, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	header, err := superblock.ReadHeader(file)
	if err != nil {
		return sb, err
	}
	return header.Newest()
}
