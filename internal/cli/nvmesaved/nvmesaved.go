// Package nvmesaved reads the saved output of "nvme id-ctrl" and "nvme id-ns":
// binary, JSON or text, as people paste it. What the output leaves out is listed
// as missing, and never taken for zero.
//
// It imports contract and nvmeid, does no I/O and has no state.
package nvmesaved

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/nvmeid"
)

// A File is saved output, with a name for errors.
type File struct {
	Name string
	Data []byte
}

// Facts returns what the two outputs say of a drive. One file may serve as both.
func Facts(idCtrl, idNS File) (contract.Facts, error) {
	ctrl, err := decodeController(idCtrl)
	if err != nil {
		return contract.Facts{}, err
	}
	ns, err := decode(idNS.Data)
	if err == nil && ns.namespace == nil {
		err = errors.New("it holds the output of nvme id-ctrl: are the two files swapped?")
	}
	if err != nil {
		return contract.Facts{}, fmt.Errorf("read %s as nvme id-ns output: %w", idNS.Name, err)
	}
	return combine(ctrl, ns), nil
}

// FactsOfOne returns what one file says of a drive. It holds the output of nvme
// id-ctrl, and may hold that of nvme id-ns too.
func FactsOfOne(file File) (contract.Facts, error) {
	p, err := decodeController(file)
	if err != nil {
		return contract.Facts{}, err
	}
	if p.namespace == nil {
		p.namespaceLacks = []string{"id-ns"}
	}
	return combine(p, p), nil
}

func decodeController(file File) (pages, error) {
	p, err := decode(file.Data)
	if err == nil && p.controller == nil {
		err = errors.New("it holds the output of nvme id-ns: are the two files swapped?")
	}
	if err != nil {
		return pages{}, fmt.Errorf("read %s as nvme id-ctrl output: %w", file.Name, err)
	}
	return p, nil
}

func combine(ctrl, ns pages) contract.Facts {
	return contract.Facts{Saved: true, Device: contract.Device{
		Name: "the drive", Kind: contract.NVMe, What: "known from saved output",
		Drive: &contract.Drive{
			Controller: ctrl.controller, Namespace: ns.namespace,
			Missing: slices.Concat(ctrl.controllerLacks, ns.namespaceLacks),
		},
	}}
}

// pages is what one file holds: a controller, a namespace or both.
type pages struct {
	controller                      *nvmeid.Controller
	namespace                       *nvmeid.Namespace
	controllerLacks, namespaceLacks []string
}

func decode(data []byte) (pages, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return pages{}, errors.New("it is empty; nvme needs root, and prints its errors elsewhere")
	}
	text, ok := asText(data)
	if !ok {
		return decodeBinary(data)
	}
	f := newFields()
	if err := f.scan(text); err != nil {
		return pages{}, err
	}
	return f.pages()
}

func decodeBinary(page []byte) (pages, error) {
	c, ctrlErr := nvmeid.DecodeController(page)
	if ctrlErr == nil {
		return pages{controller: &c}, nil
	}
	n, nsErr := nvmeid.DecodeNamespace(page)
	switch {
	case nsErr == nil:
		return pages{namespace: &n}, nil
	case nsErr.Error() == ctrlErr.Error():
		return pages{}, fmt.Errorf("it is binary, and %w; binary output does not survive pasting, so copy the file or use text", nsErr)
	default:
		return pages{}, fmt.Errorf("it is neither a controller (%w) nor a namespace (%w)", ctrlErr, nsErr)
	}
}
