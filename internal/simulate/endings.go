package simulate

import "container/heap"

type ending struct {
	at  Time
	pod int
}

// endings is a heap of the running pods.
type endings []ending

func (e endings) Len() int           { return len(e) }
func (e endings) Less(i, j int) bool { return e[i].at < e[j].at }
func (e endings) Swap(i, j int)      { e[i], e[j] = e[j], e[i] }
func (e *endings) Push(next any)     { *e = append(*e, next.(ending)) }

func (e *endings) Pop() any {
	*e = (*e)[:len(*e)-1]
	return nil
}

func (e *endings) pop() (pod int) {
	pod = (*e)[0].pod
	heap.Pop(e)
	return pod
}
