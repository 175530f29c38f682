package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"time"

	"github.com/untorn-kv/untorn"
)

func (s *session) readRequest() (req request, err error) {
	text, err := s.readPart(new(bytes.Buffer), "request", maxRequestBytes)
	if err != nil {
		return req, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&req); err != nil {
		return req, fmt.Errorf("%w: %w", errUnknown, err)
	}
	if req.Version != version {
		return req, fmt.Errorf("%w: it speaks version %d, not %d", errUnknown, version, req.Version)
	}
	limit := map[string]int{"put": maxWrites, "delete": maxWrites, "list": maxEntries, "info": maxSlices}[req.Op]
	if limit > 0 && (req.Count < 1 || req.Count > limit) {
		return req, fmt.Errorf("the count for %s is from 1 to %d, not %d", req.Op, limit, req.Count)
	}
	return req, nil
}

// answer sends every reply but the last.
func (s *session) answer(ctx context.Context, cancel func(), req request) error {
	// These two have more to read, and cannot be cancelled once they have.
	switch req.Op {
	case "put":
		return s.put(ctx, req.Count, req.Expires)
	case "delete":
		return s.delete(ctx, req.Count)
	}
	go s.onHangUp(cancel)

	switch req.Op {
	case "info":
		info, err := s.volume.Info(ctx, req.Count)
		return s.send(reply{Info: &info, Err: failureOf(err)})
	case "get":
		value, err := s.volume.Get(ctx, req.Key)
		return s.send(reply{Value: value, Err: failureOf(err)})
	case "delete-prefix":
		return s.volume.DeletePrefix(ctx, req.Prefix)
	case "list":
		opts := untorn.ListOptions{Prefix: req.Prefix, After: req.After, Delimiter: req.Delimiter, Limit: req.Count, Reverse: req.Reverse}
		return sendAll(s, s.volume.List(ctx, opts), func(entry untorn.Entry) reply { return reply{Entry: entry} })
	case "scan":
		return sendAll(s, s.volume.Scan(ctx), func(item untorn.Item) reply {
			return reply{Entry: untorn.Entry{Key: item.Key, Expires: item.Expires}, Value: item.Value}
		})
	case "usage":
		opts := UsageOptions{Prefix: req.Prefix, Delimiter: req.Delimiter, Depth: req.Depth}
		return sendAll(s, s.volume.Usage(ctx, opts), func(usage Usage) reply { return reply{Usage: usage} })
	case "position":
		return s.position(ctx)
	case "watch":
		return s.watch(ctx, req)
	case "verify":
		return s.verify(ctx)
	case "backup":
		result, err := s.volume.Backup(ctx, s, untorn.BackupOptions{Since: req.Since, Format: req.Format})
		if err != nil {
			return err
		}
		return s.send(reply{BackedUp: &result})
	case "shrink":
		return s.withProgress(func(report func(done, total int64)) error {
			return s.volume.Shrink(ctx, untorn.ShrinkOptions{Size: req.Size, Progress: report})
		})
	case "scrub":
		return s.scrub(ctx)
	case "grow":
		return s.withProgress(func(report func(done, total int64)) error {
			return s.volume.Grow(ctx, untorn.GrowOptions{Size: req.Size, Progress: report})
		})
	}
	return fmt.Errorf("%w: it has no operation %.40q", errUnknown, req.Op)
}

func sendAll[T any](s *session, all iter.Seq2[T, error], pack func(T) reply) error {
	for found, err := range all {
		r := pack(found)
		r.Err = failureOf(err)
		if err := s.send(r); err != nil {
			return err
		}
	}
	return nil
}

// put holds one value at a time, and stores only those that have arrived whole.
func (s *session) put(ctx context.Context, count int, expires time.Time) error {
	var keyBuf, valueBuf bytes.Buffer
	var waits []func() error
	for range count {
		key, err := s.readPart(&keyBuf, "key", untorn.MaxKeySize)
		if err != nil {
			return err
		}
		value, err := s.readPart(&valueBuf, "value", untorn.MaxValueSize)
		if err != nil {
			return err
		}
		waits = append(waits, s.volume.PutUntil(ctx, key, value, expires))
	}
	for _, wait := range waits {
		if err := s.send(reply{Err: failureOf(wait())}); err != nil {
			return err
		}
	}
	return nil
}

// delete does nothing unless all keys arrive.
func (s *session) delete(ctx context.Context, count int) error {
	var buf bytes.Buffer
	var keys [][]byte
	for range count {
		key, err := s.readPart(&buf, "key", untorn.MaxKeySize)
		if err != nil {
			return err
		}
		keys = append(keys, bytes.Clone(key))
	}
	return s.volume.Delete(ctx, keys)
}

func (s *session) verify(ctx context.Context) error {
	var found untorn.Report
	err := s.withProgress(func(report func(done, total int64)) (err error) {
		found, err = s.volume.Verify(ctx, untorn.VerifyOptions{Progress: report})
		return err
	})
	return s.send(reply{Report: &found, Err: failureOf(err)})
}
