// Package jsonsize measures content both as its author counts it and as Kubernetes stores it.
//
// An API server stores a custom resource as JSON, and writes each <, > and & in it as a six-byte escape,
// however the client sent it. So markup takes several times its own size in etcd.
package jsonsize

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxStored is the most that Flotilla stores in one object. It leaves 256 KiB of etcd's default limit, 1.5 MiB,
// for a Bundle's status, or for the planner's state on a revision.
const MaxStored = 1280 << 10

const unicodeEscape = len(`\u003c`)

// Size is the size of some JSON, in bytes.
type Size struct {
	// Plain counts each character and each byte of binary data as its author wrote it.
	Plain int
	// Escapes and Base64 are what those two encodings add.
	Escapes, Base64 int
}

// Of measures valid JSON.
func Of(json []byte) Size {
	var s Size
	for i := 0; i < len(json); {
		read, plain, stored := 1, 1, 1
		switch c := json[i]; {
		case c == '<' || c == '>' || c == '&':
			stored = unicodeEscape
		case c != '\\':
		case i+unicodeEscape <= len(json) && json[i+1] == 'u':
			code, _ := strconv.ParseInt(string(json[i+2:i+unicodeEscape]), 16, 32)
			// Half of a surrogate pair has no length of its own. The pair takes four bytes.
			if read, plain, stored = unicodeEscape, utf8.RuneLen(rune(code)), unicodeEscape; plain < 0 {
				plain = 2
			}
		default:
			read, stored = 2, 2
		}
		i, s.Plain, s.Escapes = i+read, s.Plain+plain, s.Escapes+stored-plain
	}
	return s
}

// Add adds another size to s.
func (s *Size) Add(other Size) {
	s.Plain, s.Escapes, s.Base64 = s.Plain+other.Plain, s.Escapes+other.Escapes, s.Base64+other.Base64
}

// CountAsBinary notes that the measured JSON has these values in base64.
func (s *Size) CountAsBinary(values map[string][]byte) {
	for _, value := range values {
		added := base64.StdEncoding.EncodedLen(len(value)) - len(value)
		s.Plain, s.Base64 = s.Plain-added, s.Base64+added
	}
}

// Stored is the size in etcd.
func (s Size) Stored() int { return s.Plain + s.Escapes + s.Base64 }

// CheckPlain returns an error about what if the plain size is over limit.
func (s Size) CheckPlain(what string, limit int) error {
	if s.Plain <= limit {
		return nil
	}
	return fmt.Errorf("%s takes %d KiB, and the limit is %d KiB", what, kib(s.Plain), limit>>10)
}

// CheckStored returns an error about what if the stored size is over MaxStored.
func (s Size) CheckStored(what string) error {
	if s.Stored() <= MaxStored {
		return nil
	}
	return fmt.Errorf("%s takes %s, and the limit is %d KiB as stored", what, s, MaxStored>>10)
}

// String gives the plain size. If the stored size is at least 1 KiB more, it gives that too, with the cause.
func (s Size) String() string {
	var causes []string
	if s.Escapes >= 1<<10 {
		causes = append(causes, "each <, > or & takes 6 bytes, and each quote or newline 2")
	}
	if s.Base64 >= 1<<10 {
		causes = append(causes, "binaryData grows by a third")
	}
	if len(causes) == 0 {
		return fmt.Sprintf("%d KiB", kib(s.Stored()))
	}
	return fmt.Sprintf("%d KiB, but %d KiB as Kubernetes stores it (in JSON, %s)", kib(s.Plain), kib(s.Stored()), strings.Join(causes, "; "))
}

func kib(bytes int) int { return (bytes + 1023) >> 10 }
