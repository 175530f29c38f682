// Package modeltest holds only tests. They make random calls on an engine, and compare every answer
// with that of a map.
//
// To add to the model, write a new file with an init function that calls these:
//
//   - addOperation, for a call that a step may choose;
//   - addCheck, for an assertion that must hold after every step;
//   - addReopenHooks, for work before each Close and after each Open.
//
// An operation writes to the engine, model.e, and makes the same change to model.want. It takes all
// its random choices from model.rng. If it needs state of its own, stateOf keeps that for each run.
package modeltest
