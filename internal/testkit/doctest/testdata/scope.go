// Package manual declares what every example in the manual may use without declaring it.
package manual

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"
	bolt "go.etcd.io/bbolt"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/admin"
	"github.com/untorn-kv/untorn/contract"
	"github.com/untorn-kv/untorn/metrics"
	"github.com/untorn-kv/untorn/objects"
	"github.com/untorn-kv/untorn/raftstore"
	"github.com/untorn-kv/untorn/s3"
	"github.com/untorn-kv/untorn/untorntest"
)

var (
	ctx        context.Context
	db         *untorn.Engine
	tx         *untorn.Tx
	key, value []byte
	err        error
	t          *testing.T
)
