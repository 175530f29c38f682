// Package watchtest tests and measures Watch and positions through the public API. The suites in
// modeltest, crashtest and killtest also keep a watcher's mirror.
package watchtest
