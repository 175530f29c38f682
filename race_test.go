//go:build race

package untorn_test

const raceDetector = true
