package metrics_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/metrics"
)

func ExampleNewCollector() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	engine, err := untorn.Open(filepath.Join(dir, "data.untorn"), untorn.Options{Size: 16 << 20})
	check(err)
	defer engine.Close()

	// Serve the registry with promhttp.HandlerFor.
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(engine))

	check(engine.Put([]byte("greeting"), []byte("hello")))
	families, err := registry.Gather()
	check(err)
	for _, family := range families {
		if family.GetName() == "untorn_keys" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	// Output: untorn_keys 1
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
