package modeltest

// An operation is one thing that a step of the model may do.
type operation struct {
	weight int
	do     func(*model)
}

var (
	operations             []operation
	totalWeight            int
	checks                 []func(*model)
	beforeClose, afterOpen []func(*model)
)

// addOperation lets a step choose do, in proportion to its weight. A put has a weight of 60, and a
// reopen has 1.
func addOperation(weight int, do func(*model)) {
	operations = append(operations, operation{weight, do})
	totalWeight += weight
}

// addCheck runs check after every step, so it should be cheap.
func addCheck(check func(*model)) { checks = append(checks, check) }

// addReopenHooks runs closing before each Close of a reopen, and opened after each Open. Either may be nil.
func addReopenHooks(closing, opened func(*model)) {
	if closing != nil {
		beforeClose = append(beforeClose, closing)
	}
	if opened != nil {
		afterOpen = append(afterOpen, opened)
	}
}

// stateOf returns the model's one value of type T, which starts as zero and lasts across reopens.
func stateOf[T any](m *model) *T {
	for _, state := range m.states {
		if found, ok := state.(*T); ok {
			return found
		}
	}
	state := new(T)
	m.states = append(m.states, state)
	return state
}

func (m *model) run(hooks []func(*model)) {
	for _, hook := range hooks {
		hook(m)
	}
}

// step runs one random operation, and then every check.
func (m *model) step() {
	n := m.rng.IntN(totalWeight)
	for _, op := range operations {
		if n -= op.weight; n < 0 {
			op.do(m)
			break
		}
	}
	m.run(checks)
}
