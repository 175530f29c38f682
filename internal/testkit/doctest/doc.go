// Package doctest checks the manual: every Go example in it compiles, and every relative link leads somewhere.
//
// A ```go block is checked as the body of a function that returns an error. A block that starts with func or type
// is checked as top-level declarations instead, and one that starts with a package clause as a whole file.
// An example may leave variables unused.
//
// An example may use the imports, variables and helper functions of testdata/scope.go without declaring them. Names
// that only one page needs are in a file named after that page, such as testdata/objects.go for docs/objects.md.
package doctest
