package simdisk

import (
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/nvmeid"
)

// Facts returns a fresh copy of what a disk of this character says of itself. That is a
// raw namespace with 4 KiB blocks and a clean SMART log, whose cache only Volatile has.
func (c Character) Facts() contract.Facts {
	f := contract.Facts{
		Path: "/dev/nvme0n1",
		Device: contract.Device{
			Name: "nvme0n1", Kind: contract.NVMe, What: "an NVMe namespace", BlockBytes: 4096,
			Drive: &contract.Drive{
				Node:       "/dev/nvme0n1",
				Controller: &nvmeid.Controller{VID: 0x144D, SN: "T0001", MN: "Test Drive", FR: "1.0", VWC: 0x6},
				Namespace:  &nvmeid.Namespace{NSZE: 1 << 28, FLBAS: 1, LBAF: []nvmeid.Format{{LBADS: 9}, {LBADS: 12}}},
				Health:     &nvmeid.Health{},
			},
		},
	}
	if c == Volatile {
		on := true
		f.Device.WriteBack, f.Device.Drive.Controller.VWC, f.Device.Drive.CacheOn = true, 0x7, &on
	}
	return f
}
