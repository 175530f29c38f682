package main

import (
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/untorn-kv/untorn"
	peers "github.com/untorn-kv/untorn/bench/internal/store"
	"github.com/untorn-kv/untorn/contract"
)

type store interface {
	PutFor(key, value []byte, life time.Duration) error
	Has(key []byte) (bool, error)
	Close() error
}

var openers = map[string]func(dir string, c config) (store, error){"untorn": openUntorn, "badger": openBadger}

type untornStore struct{ *untorn.Engine }

// openUntorn lets the file take whatever size the engine chooses.
func openUntorn(dir string, c config) (store, error) {
	e, err := untorn.Open(filepath.Join(dir, "sessions.untorn"), untorn.Options{
		MaxSize: 100 << 30, Logger: slog.New(slog.DiscardHandler),
		Assume: contract.Assumptions{ProtectedCache: c.fsyncFree, AtomicWrites: c.fsyncFree},
	})
	return untornStore{e}, err
}

func (s untornStore) PutFor(key, value []byte, life time.Duration) error {
	return s.PutUntil(key, value, time.Now().Add(life))
}

func (s untornStore) Has(key []byte) (bool, error) {
	_, err := s.Get(key)
	if errors.Is(err, untorn.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

type badgerStore struct {
	*badger.DB
	stop      chan struct{}
	collector sync.WaitGroup
}

// openBadger also collects the value log's garbage, which Badger leaves to its user.
func openBadger(dir string, c config) (store, error) {
	db, err := badger.Open(peers.BadgerOptions(peers.Config{Dir: dir, Workers: c.writers, ValueBytes: c.valueBytes}))
	if err != nil {
		return nil, err
	}
	s := &badgerStore{DB: db, stop: make(chan struct{})}
	s.collector.Go(func() {
		for every := time.Tick(5 * time.Second); ; {
			select {
			case <-s.stop:
				return
			case <-every:
				for err := error(nil); err == nil; { // It fails once no file is worth rewriting.
					err = db.RunValueLogGC(0.5)
				}
			}
		}
	})
	return s, nil
}

func (s *badgerStore) PutFor(key, value []byte, life time.Duration) error {
	return s.Update(func(txn *badger.Txn) error { return txn.SetEntry(badger.NewEntry(key, value).WithTTL(life)) })
}

func (s *badgerStore) Has(key []byte) (bool, error) {
	err := s.View(func(txn *badger.Txn) error {
		_, err := txn.Get(key)
		return err
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (s *badgerStore) Close() error {
	close(s.stop)
	s.collector.Wait()
	return s.DB.Close()
}
