package qemutest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/untorn-kv/untorn/internal/cli/nvmesaved"
	"github.com/untorn-kv/untorn/nvmeid"
)

func nvmeJSON(t *testing.T, into any, args ...string) {
	t.Helper()
	must(t, json.Unmarshal([]byte(run(t, "nvme", append(args, "--output-format=json")...)), into))
}

func same(t *testing.T, what string, nvmeCLI, ours any) {
	t.Helper()
	if diff := cmp.Diff(nvmeCLI, ours); diff != "" {
		t.Errorf("%s (-nvme-cli +ours):\n%s", what, diff)
	}
}

// decodedFields compares our decoding with nvme-cli's. Our fields have the names
// of its JSON keys, so encoding/json fills them without any code of ours.
func decodedFields(t *testing.T) {
	for _, serial := range []string{"on512", "failed"} {
		device := node(t, serial)
		drive := gather(t, device).Device.Drive
		must(t, errors.Join(drive.IdentifyErr, drive.CacheErr, drive.HealthErr))

		var c nvmeid.Controller
		nvmeJSON(t, &c, "id-ctrl", device)
		c.SN, c.MN, c.FR = strings.TrimSpace(c.SN), strings.TrimSpace(c.MN), strings.TrimSpace(c.FR)
		same(t, "controller", c, *drive.Controller)

		var ns struct {
			nvmeid.Namespace
			LBAFs []struct {
				MS uint16
				DS uint8
			}
		}
		nvmeJSON(t, &ns, "id-ns", device)
		for _, f := range ns.LBAFs {
			ns.LBAF = append(ns.LBAF, nvmeid.Format{MS: f.MS, LBADS: f.DS})
		}
		same(t, "namespace", ns.Namespace, *drive.Namespace)

		var smart struct {
			Warning   json.Number `json:"critical_warning"`
			Shutdowns json.Number `json:"unsafe_shutdowns"`
		}
		nvmeJSON(t, &smart, "smart-log", device)
		same(t, "SMART log", fmt.Sprint(smart), fmt.Sprint(*drive.Health))

		feature := run(t, "nvme", "get-feature", device, "--feature-id=6", "--human-readable")
		same(t, "write cache", strings.Contains(feature, "Enabled"), *drive.CacheOn)
	}
	savedForms(t, node(t, "on4k"))
}

// savedForms checks that every form of nvme-cli's output reads as the device does.
func savedForms(t *testing.T, device string) {
	live := gather(t, device).Device.Drive
	for _, form := range []string{"--output-format=normal", "--human-readable", "--vendor-specific", "--output-format=json", "--raw-binary"} {
		saved, err := nvmesaved.Facts(
			nvmesaved.File{Data: []byte(run(t, "nvme", "id-ctrl", device, form))},
			nvmesaved.File{Data: []byte(run(t, "nvme", "id-ns", device, form))})
		must(t, err)
		drive := saved.Device.Drive
		c := drive.Controller
		c.CMIC, c.MDTS, c.VER = live.Controller.CMIC, live.Controller.MDTS, live.Controller.VER // not read from text
		same(t, form, *c, *live.Controller)
		same(t, form, *drive.Namespace, *live.Namespace)
		missing := "[vs]"
		if form == "--vendor-specific" || form == "--raw-binary" {
			missing = "[]"
		}
		same(t, form+" lacks", fmt.Sprint(drive.Missing), missing)
	}
}

// refusedCommands covers the answers that come with errno 0.
func refusedCommands(t *testing.T) {
	dev, err := nvmeid.Open(node(t, "on4k"))
	must(t, err)
	defer func() { must(t, dev.Close()) }()
	if _, err := dev.Namespace(0); !errors.As(err, new(nvmeid.StatusError)) {
		t.Errorf("an invalid namespace gave %v, want an NVMe status", err)
	}
	if _, err := dev.Namespace(7); !errors.Is(err, nvmeid.ErrBadPage) {
		t.Errorf("the zeros of an inactive namespace gave %v, want ErrBadPage", err)
	}
	if ocp, err := dev.OCP(); !errors.As(err, new(nvmeid.StatusError)) {
		t.Errorf("a log that QEMU lacks gave %v, %v, want an NVMe status", ocp, err)
	}
}
