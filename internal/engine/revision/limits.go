package revision

const (
	maxSpecBytes = 512 << 10
	// maxObjectBytes leaves a stored revision, and a Bundle with its status, well within etcd's 1.5 MiB.
	maxObjectBytes = 1 << 20
	// maxItems is the most objects, and the most Secrets, that a Bundle's schema allows.
	maxItems = 128
)

func tooLarge(what string, size, limit int) error {
	return invalid("%s takes %d KiB, and the limit is %d KiB", what, (size+1023)>>10, limit>>10)
}
