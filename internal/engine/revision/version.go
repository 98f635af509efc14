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

// A version identifies the data of a ConfigMap or Secret. It is hashed into the name of the copy that pods
// refer to, so any change to how versions are computed restarts pods.

func digest[V string | []byte](data map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(data)) {
		parts = append(parts, key, string(data[key]))
	}
	return names.Hash(64, parts...)
}

func (d ConfigData) version() string { return digest(d.Data) + digest(d.BinaryData) }

// These set the cost of one guess at a Secret's data, and how much a matching version confirms.
const (
	argonPasses  = 5
	argonKiB     = 8 << 10
	versionBytes = 4
)

var (
	// secretVersions caches the slow hash, keyed by a fast hash that never leaves the process.
	// lru.New fails only for a size below 1.
	secretVersions, _ = lru.New[string, string](1 << 14)
	// hashing allows one slow hash at a time, to bound the hub's memory.
	hashing sync.Mutex
)

// secretVersion identifies a Secret's type and data, and is visible to people who may not read the Secret.
// It can't be a keyed hash, because a rebuilt hub must compute the same version. Instead, the hash is slow,
// covers all entries at once, is salted with the Secret's name, and is too short to confirm one of many guesses.
func secretVersion(namespace string, s *corev1.Secret) string {
	salt := "flotilla.dev/secret/" + namespace + "/" + s.Name
	fast := names.Hash(64, salt, string(secretType(s)), digest(s.Data))

	if version, ok := secretVersions.Get(fast); ok {
		return version
	}
	hashing.Lock()
	defer hashing.Unlock()
	// Check again: when a Secret changes, all workloads that use it ask at once.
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
