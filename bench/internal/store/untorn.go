package store

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/bench/internal/host"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/raftstore"
)

// Untorn is one way to open untorn. The zero value is sync mode on io_uring, with the default options.
type Untorn struct {
	// FsyncFree assumes the device contract, whatever the disk says. It is for the no-flush disk.
	FsyncFree bool
	Pread     bool
	// NoRing says that the process is refused io_uring, so that untorn falls back to Linux AIO.
	NoRing bool
	// Fallocated leaves the volume as unwritten extents, which Format never does.
	Fallocated bool
	// InTx makes each put a transaction.
	InTx bool
}

// Open opens the store, and formats its volume first if there is none.
func (u Untorn) Open(c Config) (KV, error) {
	engine, err := u.engine(c)
	if u.InTx {
		return untornInTx{UntornKV{engine}}, err
	}
	return UntornKV{engine}, err
}

// OpenLog is Open for raft's log.
func (u Untorn) OpenLog(c Config) (Log, error) {
	engine, err := u.engine(c)
	if err != nil {
		return nil, err
	}
	log, err := raftstore.New(engine)
	if err != nil {
		return nil, errors.Join(err, engine.Close())
	}
	return untornLog{log, engine}, nil
}

func (u Untorn) engine(c Config) (*untorn.Engine, error) {
	path := filepath.Join(c.Dir, "bench.untorn")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := u.format(path, c); err != nil {
			return nil, err
		}
	}
	opts := untorn.Options{
		Mode:           untorn.ModeSync,
		DisableIOUring: u.Pread,
		Assume:         contract.Assumptions{ProtectedCache: c.NoFlush},
		Logger:         slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	if c.Uncached {
		opts.CacheBytes = -1
	}
	if u.FsyncFree {
		opts.Mode = untorn.ModeFsyncFree
		opts.Assume = contract.Assumptions{ProtectedCache: true, AtomicWrites: true}
	}
	engine, err := untorn.Open(path, opts)
	if err != nil {
		return nil, err
	}
	// The engine falls back by itself, and a row must be what its label says.
	switch stats := engine.Stats(); {
	case !stats.DirectIO:
		return nil, errors.Join(errors.New("direct I/O is refused here"), engine.Close())
	case !stats.IOUring && !u.Pread && !u.NoRing:
		return nil, errors.Join(errors.New("io_uring is refused here: see the rows without it"), engine.Close())
	case u.NoRing && !stats.AIO:
		return nil, errors.Join(errors.New("the trial needs Linux AIO, which is refused here or was not chosen"), engine.Close())
	}
	return engine, nil
}

func (u Untorn) format(path string, c Config) error {
	err := untorn.Format(context.Background(), path, untorn.FormatOptions{Size: c.VolumeBytes, JournalSize: c.JournalBytes})
	if err == nil && u.Fallocated {
		err = host.Unwrite(path)
	}
	return err
}

// UntornKV is untorn as a [KV], with the rest of the engine in reach.
type UntornKV struct{ *untorn.Engine }

// Get is GetInto.
func (u UntornKV) Get(key, buf []byte) ([]byte, error) { return u.GetInto(key, buf) }

// Load puts all the pairs before it waits for any.
func (u UntornKV) Load(pairs []Pair) error {
	pending := make([]untorn.Pending, len(pairs))
	for i, pair := range pairs {
		pending[i] = u.PutAsync(pair.Key, pair.Value)
	}
	for i := range pending {
		if err := pending[i].Wait(); err != nil {
			return err
		}
	}
	return nil
}

// Loaded has nothing left to do.
func (UntornKV) Loaded() error { return nil }

type untornInTx struct{ UntornKV }

func (u untornInTx) Put(key, value []byte) error {
	return u.Update(context.Background(), func(tx *untorn.Tx) error { return tx.Put(key, value) })
}

type untornLog struct {
	*raftstore.Store
	engine *untorn.Engine
}

func (u untornLog) Stats() untorn.Stats { return u.engine.Stats() }
func (u untornLog) Close() error        { return u.engine.Close() }
