// A mock of NVIDIA's management library, in which five GPUs have fallen off the bus.
enum { SUCCESS = 0, NOT_SUPPORTED = 3, GPU_IS_LOST = 15 };

int nvmlInit(void) { return SUCCESS; }
int nvmlDeviceGetCount(unsigned *count) { *count = 5; return SUCCESS; }
int nvmlDeviceGetHandleByIndex(unsigned index, void *device) { return GPU_IS_LOST; }
int nvmlEventSetCreate(void *set) { return NOT_SUPPORTED; }
int nvmlSystemGetDriverVersion(char *version, unsigned length) { return NOT_SUPPORTED; }
const char *nvmlErrorString(int result) { return result == GPU_IS_LOST ? "GPU is lost" : "Not Supported"; }
