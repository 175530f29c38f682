package objects

import (
	"context"
	"sync"

	"github.com/untorn-kv/untorn"
)

// putPlain stores a head that has no blob with one plain batch, which takes far less of the
// processor than a transaction. That is right only if the name has no blob to free, and gets
// none before the put lands. It returns false, having done nothing, unless it is sure of both.
func (s *Store) putPlain(ctx context.Context, name string, next entry) (done bool, err error) {
	key := nameKey{s.engine, s.keys, name}
	entered := changing.enterPlain(key)
	if !entered {
		return false, nil
	}
	defer changing.leave(key, changers{plain: 1})
	linked, err := exists(s.engine, s.keys.key(kindLink, name))
	if linked || err != nil {
		return false, nil // A transaction will deal with the link, or report the error.
	}
	if err := ctx.Err(); err != nil {
		return true, err
	}
	batch := batches.Get().(*untorn.Batch)
	defer batches.Put(batch)
	batch.Reset()
	batch.Put(s.keys.key(kindHead, name), next.head)
	if next.summary != nil {
		batch.Put(s.keys.key(kindSummary, name), next.summary)
	} else {
		batch.Delete(s.keys.key(kindSummary, name))
	}
	return true, s.engine.Apply(batch)
}

var batches = sync.Pool{New: func() any { return new(untorn.Batch) }}

// changing keeps plain puts and transactions on one name apart. Like holds, it is shared by all Stores.
var changing = newNameTable()

type nameTable struct {
	mu sync.Mutex
	// drained is signalled when the last plain put leaves a name that transactions wait for.
	drained *sync.Cond
	names   map[nameKey]changers
}

type nameKey struct {
	engine *untorn.Engine
	keys   layout
	name   string
}

// changers counts those who are changing a name, or wait to.
type changers struct{ plain, transactions int }

func newNameTable() *nameTable {
	t := &nameTable{names: map[nameKey]changers{}}
	t.drained = sync.NewCond(&t.mu)
	return t
}

// enterPlain lets a plain put in, unless a transaction is there. It does not wait.
func (t *nameTable) enterPlain(key nameKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.names[key]
	if now.transactions > 0 {
		return false
	}
	t.names[key] = changers{plain: now.plain + 1}
	return true
}

// enterTransaction shuts new plain puts out, and waits for the commit of those that are in.
func (t *nameTable) enterTransaction(key nameKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.names[key]
	now.transactions++
	t.names[key] = now
	for t.names[key].plain > 0 {
		t.drained.Wait()
	}
}

func (t *nameTable) leave(key nameKey, who changers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.names[key]
	now.plain -= who.plain
	now.transactions -= who.transactions
	if now == (changers{}) {
		delete(t.names, key)
		return
	}
	t.names[key] = now
	if who.plain > 0 && now.plain == 0 {
		t.drained.Broadcast()
	}
}
