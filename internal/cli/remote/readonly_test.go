package remote

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/untorn-kv/untorn"
)

// The test calls every method that it does not know to be harmless, so it also covers one that is added later.
func TestReadOnlyRefusesEveryMethodThatMayChangeAKey(t *testing.T) {
	harmless := []string{"Path", "Info", "Get", "List", "Scan", "Usage", "Position", "Watch", "Verify", "Backup", "Grow", "Shrink", "Scrub"}
	volume := reflect.ValueOf(ReadOnly(nil))
	for method := range reflect.TypeFor[Volume]().Methods() {
		if slices.Contains(harmless, method.Name) {
			continue
		}
		t.Run(method.Name, func(t *testing.T) {
			defer func() {
				if recover() != nil {
					t.Error("the call is passed on to the volume, which is nil")
				}
			}()
			var args []reflect.Value
			for in := range method.Type.Ins() {
				args = append(args, reflect.Zero(in))
			}
			results := volume.MethodByName(method.Name).Call(args)
			result := results[len(results)-1].Interface()
			if wait, ok := result.(func() error); ok {
				result = wait()
			}
			if err, _ := result.(error); !errors.Is(err, untorn.ErrReadOnly) {
				t.Errorf("got %v, want ErrReadOnly", result)
			}
		})
	}
}
