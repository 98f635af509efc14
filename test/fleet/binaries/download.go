package binaries

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

const (
	maxChecksumBytes = 1 << 10
	maxProgramBytes  = 1 << 30
)

// downloadRelease fetches each program under base, and checks it against the digest published beside it.
func downloadRelease(ctx context.Context, base, dir string, report *Reporter) error {
	for _, name := range kubernetesPrograms {
		done := report.Step("Downloading " + base + "/" + name)
		err := downloadVerified(ctx, base+"/"+name, filepath.Join(dir, name))
		done()
		if err != nil {
			return err
		}
	}
	return nil
}

func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := fetch(ctx, url+".sha256", maxChecksumBytes, &published); err != nil {
		return err
	}
	digest, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")
	want, err := hex.DecodeString(digest)
	if err != nil || len(want) != sha256.Size {
		return fmt.Errorf("%s.sha256 holds no SHA-256 checksum", url)
	}

	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(fetch(ctx, url, maxProgramBytes, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	if got := hash.Sum(nil); !bytes.Equal(got, want) {
		return fmt.Errorf("%s has checksum %x, but %x is published", url, got, want)
	}
	return os.Chmod(path, 0o750)
}

func fetch(ctx context.Context, url string, limit int64, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("downloading %s: %s", url, response.Status)
	}
	if _, err := io.Copy(to, io.LimitReader(response.Body, limit)); err != nil {
		return fmt.Errorf("downloading %s: %w", url, err)
	}
	return nil
}
