package untorn_test

import "github.com/untorn-kv/untorn/internal/testkit/enginetest"

// These are short names for the helpers that the tests here share with the suites in internal/testkit.
var (
	churn              = enginetest.Churn
	eventually         = enginetest.Eventually
	everything         = enginetest.Everything
	fill               = enginetest.Fill
	fillMixed          = enginetest.FillMixed
	list               = enginetest.List
	must               = enginetest.Must
	numbered           = enginetest.Numbered
	openFast           = enginetest.OpenFast
	putNumbered        = enginetest.PutNumbered
	residentMiB        = enginetest.ResidentMiB
	restoreQuietly     = enginetest.RestoreQuietly
	restored           = enginetest.Restored
	simulatedVolume    = enginetest.SimulatedVolume
	smallJournalVolume = enginetest.SmallJournalVolume
	stallBackup        = enginetest.StallBackup
	unzipped           = enginetest.Unzipped
	wantError          = enginetest.WantError
	wantEverything     = enginetest.WantEverything
	wantValue          = enginetest.WantValue
)

type (
	stalledBackup = enginetest.StalledBackup
	logBuffer     = enginetest.LogBuffer
	writerFunc    = enginetest.WriterFunc
)
