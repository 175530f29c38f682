package s3

import "sync"

// A gate lets into each bucket any number of writers, or one deleter. Without it an object
// that was on its way could land in a bucket that has been found empty and deleted.
type gate struct {
	mu sync.Mutex
	// inside adds up the roles of those in each bucket.
	inside map[string]role
}

type role int

const (
	writer  role = 1
	deleter role = -1
)

// enter says whether the caller was let in. It does not wait.
func (g *gate) enter(bucket string, as role) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if inside := g.inside[bucket]; inside == deleter || as == deleter && inside > 0 {
		return false
	}
	if g.inside == nil {
		g.inside = map[string]role{}
	}
	g.inside[bucket] += as
	return true
}

func (g *gate) leave(bucket string, as role) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside[bucket] -= as
	if g.inside[bucket] == 0 {
		delete(g.inside, bucket)
	}
}
