package placement

// ResourceName is that of a resource in Kubernetes, such as "memory".
type ResourceName string

// Resources holds amounts as kube-scheduler counts them: thousandths of a CPU, and whole units of all else.
type Resources map[ResourceName]int64

// Add adds other's amounts.
func (r Resources) Add(other Resources) {
	for name, amount := range other {
		r[name] += amount
	}
}

// Less returns a copy with other's amounts taken off.
func (r Resources) Less(other Resources) Resources {
	less := Resources{}
	less.Add(r)
	less.Subtract(other)
	return less
}

// Subtract takes other's amounts off.
func (r Resources) Subtract(other Resources) {
	for name, amount := range other {
		r[name] -= amount
	}
}

// Short returns the first resource, by name, of which less is available. It is empty if all fit.
// It passes over the resource except.
func (r Resources) Short(available Resources, except ResourceName) (short ResourceName) {
	for name, amount := range r {
		if name != except && amount > max(available[name], 0) && (short == "" || name < short) {
			short = name
		}
	}
	return short
}
