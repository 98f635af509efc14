package revision

import (
	"encoding/hex"
	"maps"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/crypto/argon2"
	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/protocol/names"
)

// Versions are part of names that pods refer to. A change to how they are computed restarts pods.

func digest[V string | []byte](data map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return names.Hash(64, parts...)
}

func (d ConfigData) version() string { return digest(d.Data) + digest(d.BinaryData) }

// The cost of one guess at a Secret, and how much a right guess confirms.
const (
	argonPasses  = 5
	argonKiB     = 8 << 10
	versionBytes = 4
)

var (
	// secretVersions remembers the slow hash under a fast one, which never leaves memory. New fails
	// only for a size below 1.
	secretVersions, _ = lru.New[string, string](1 << 14)
	// hashing keeps the hub to one slow hash's memory at a time.
	hashing sync.Mutex
)

// secretVersion identifies a Secret's type and data to people who may not read them. A rebuilt hub must
// arrive at the same version, so there is no key to hash with. In its place the hash is slow, covers all
// entries at once, is salted with the Secret's name, and is too short to single out one of many guesses.
func secretVersion(namespace string, s *corev1.Secret) string {
	salt := "flotilla.dev/secret/" + namespace + "/" + s.Name
	fast := names.Hash(64, salt, string(secretType(s)), digest(s.Data))

	if version, ok := secretVersions.Get(fast); ok {
		return version
	}
	hashing.Lock()
	defer hashing.Unlock()
	// Workloads that share a Secret all ask at once when it changes.
	version, ok := secretVersions.Get(fast)
	if !ok {
		version = hex.EncodeToString(argon2.IDKey([]byte(fast), []byte(salt), argonPasses, argonKiB, 1, versionBytes))
		secretVersions.Add(fast, version)
	}
	return version
}

// secretType applies the API server's default, for a Secret that was read from a file.
func secretType(s *corev1.Secret) corev1.SecretType {
	if s.Type == "" {
		return corev1.SecretTypeOpaque
	}
	return s.Type
}
