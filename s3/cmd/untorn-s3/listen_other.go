//go:build !linux

package main

import "syscall"

func limitUnsent(string, string, syscall.RawConn) error { return nil }
