package names

// NominatedCondition is on a pending pod while the extender clears a node for it. Its message is the node's name.
const NominatedCondition = "gpu-islands.io/Nominated"
