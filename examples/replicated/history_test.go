//go:build unix

package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"
)

// A request's value is empty for a get or a delete, and a reply is the value
// that a get saw, or empty for none.
type request struct{ method, key, value string }

var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) (partitions [][]porcupine.Operation) {
		byKey := map[string][]porcupine.Operation{}
		for _, op := range history {
			key := op.Input.(request).key
			byKey[key] = append(byKey[key], op)
		}
		for _, ops := range byKey {
			partitions = append(partitions, ops)
		}
		return partitions
	},
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		if r := input.(request); r.method != http.MethodGet {
			return true, r.value
		}
		return output == state, state
	},
}

// A history records what clients asked of a cluster, and what they were told.
type history struct {
	members []member
	origin  time.Time
	// answered counts the requests with a known outcome.
	answered atomic.Int64

	mu  sync.Mutex
	ops []porcupine.Operation
	// once holds the acknowledged puts of keys that are never written again.
	once map[string]string
}

// send reports whether the request is known to have been carried out.
func (h *history) send(to member, r request) bool {
	op := porcupine.Operation{Input: r, Call: int64(time.Since(h.origin))}
	code, reply, err := to.call(r.method, "/kv/"+r.key, r.value)
	op.Return = int64(time.Since(h.origin))
	known := err == nil && (code == http.StatusOK || code == http.StatusNotFound)
	netErr, isNet := errors.AsType[*net.OpError](err)
	switch {
	case known && code == http.StatusNotFound:
		op.Output = ""
	case known:
		op.Output = reply
	case r.method == http.MethodGet, code == http.StatusServiceUnavailable, isNet && netErr.Op == "dial":
		return false // it had no effect
	default:
		op.Return = math.MaxInt64 // it may take effect at any time, or never
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, op)
	if known {
		h.answered.Add(1)
	}
	return known
}

// client sends requests to any node, about a few keys that all clients fight
// over and about keys of its own, until stopped.
func (h *history) client(id int, random *rand.Rand, stopped *atomic.Bool) {
	const sharedKeys, maxRequests = 8, 1_000_000
	for n := 0; n < maxRequests && !stopped.Load(); n++ {
		unique := fmt.Sprintf("%d-%d", id, n)
		r := request{method: http.MethodGet, key: fmt.Sprint("shared", random.IntN(sharedKeys))}
		switch random.IntN(8) {
		case 0:
			r.method = http.MethodDelete
		case 1, 2:
			r.method, r.value = http.MethodPut, unique
		case 3, 4:
			r = request{http.MethodPut, unique, unique}
		}
		if !h.send(h.members[random.IntN(len(h.members))], r) {
			time.Sleep(20 * time.Millisecond)
		} else if r.key == unique {
			h.mu.Lock()
			h.once[r.key] = r.value
			h.mu.Unlock()
		}
	}
}
