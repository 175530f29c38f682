// Package shrinktest tests that a volume's size follows its data: it reclaims dead space before it
// grows, shrinks by itself, and shrinks on request. The cuts of power during a shrink are in crashtest.
package shrinktest
