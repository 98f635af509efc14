package podquery

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"time"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
)

// disorder is how far out of order a log's timestamps may be. A runtime stamps standard output and standard error separately.
const disorder = time.Second

// Cursor names the last line that was delivered. A kubelet can only start a log at a whole second, so the reader
// starts earlier and skips to that line.
type Cursor struct {
	// Run identifies the pod, and one run of its container.
	Run string `json:"run"`
	// Time is that line's timestamp. With a Count of 0, it is where the log starts.
	Time time.Time `json:"time"`
	// Sum and Count tell lines with one timestamp apart: it is the Count-th of them with that checksum. The cursor isn't
	// encrypted, so the checksum is too short to guess a line from.
	Sum   uint8 `json:"sum"`
	Count int   `json:"count"`
}

// String encodes the cursor.
func (c Cursor) String() string {
	encoded, _ := json.Marshal(c) // Only a year above 9999 fails, and a timestamp has four digits.
	return string(encoded)
}

// ParseCursor is the inverse of String.
func ParseCursor(encoded string) (c Cursor, err error) {
	if json.Unmarshal([]byte(encoded), &c) != nil {
		return c, Failf(v1alpha1.QueryInvalid, "spec.logs.after is no cursor.")
	}
	return c, nil
}

// Since is the time from which to ask a kubelet for the log, or zero for all of it.
func (c Cursor) Since() time.Time {
	if c.Count == 0 {
		return c.Time
	}
	return c.Time.Add(-disorder).Truncate(time.Second)
}

// SplitLine separates a line's timestamp from its text. The time is zero if the line has none.
func SplitLine(line []byte) (time.Time, []byte) {
	stamp, rest, _ := bytes.Cut(line, []byte(" "))
	at, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil {
		return time.Time{}, line
	}
	return at, rest
}

// Page is the lines that follow a cursor.
type Page struct {
	Lines []byte
	// Next names the last of them.
	Next Cursor
	// More is true if lines were left for the next page.
	More bool
	// Gap and LongLineCut are as in a Log.
	Gap, LongLineCut bool
}

// ErrNoLog doesn't quote what the kubelet sent, which may be a part of the log.
var ErrNoLog = errors.New("the kubelet sent an error in place of the log, as it does once a container has been removed")

// ReadPage reads a kubelet's log with timestamps, which starts at after.Since. Unless the container has ended, a last
// line without a newline is still being written, and is left for the next page.
func ReadPage(log io.Reader, after Cursor, ended bool) (Page, error) {
	type identity struct {
		at  int64
		sum uint8
	}
	p, reader, seen := Page{Next: after}, bufio.NewReaderSize(log, MaxLog), map[identity]int{}
	// While seeking, newer lines are kept, in case the cursor's line has been rotated away.
	seeking := after.Count > 0
	for first := true; !p.More || seeking; first = false {
		line, tooLong, unfinished, err := readLine(reader)
		if err != nil {
			return Page{}, err
		}
		if line == nil {
			break
		}
		at, content := SplitLine(line)
		if at.IsZero() {
			if first && !unfinished && !after.Since().IsZero() {
				// This is the rest of a line that began earlier.
				continue
			}
			return Page{}, ErrNoLog
		}
		if unfinished && !ended {
			if p.Next.Count == 0 {
				p.Next.Time = at.Truncate(time.Second)
			}
			break
		}
		id := identity{at.UnixNano(), uint8(crc32.ChecksumIEEE(content))}
		seen[id]++
		switch {
		case seeking && at.Equal(after.Time) && id.sum == after.Sum && seen[id] == after.Count:
			p, seeking = Page{Next: after}, false
			continue
		case seeking && !at.After(after.Time):
			continue
		case seeking && at.After(after.Time.Add(disorder)):
			p.Gap, seeking = true, false
		}
		p.add(line, tooLong, Cursor{Run: after.Run, Time: at, Sum: id.sum, Count: seen[id]})
	}
	p.Gap = p.Gap || seeking && (len(p.Lines) > 0 || ended)
	return p, nil
}

// add appends the line that next points to, unless the page is full.
func (p *Page) add(line []byte, cut bool, next Cursor) {
	if p.More = p.More || len(p.Lines)+len(line) > MaxLog; !p.More {
		p.Lines, p.LongLineCut, p.Next = append(p.Lines, line...), p.LongLineCut || cut, next
	}
}

// readLine returns a line with a newline, or nil at the end. It drops whatever doesn't fit the reader's buffer.
// unfinished is true if the stream ended before a newline.
func readLine(reader *bufio.Reader) (line []byte, tooLong, unfinished bool, err error) {
	line, err = reader.ReadSlice('\n')
	if tooLong = errors.Is(err, bufio.ErrBufferFull); tooLong {
		line = append(bytes.Clone(line[:len(line)-1]), '\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = reader.ReadSlice('\n')
		}
	}
	switch {
	case !errors.Is(err, io.EOF):
		return line, tooLong, false, err
	case len(line) == 0:
		return nil, false, false, nil
	default:
		return append(bytes.TrimSuffix(bytes.Clone(line), []byte("\n")), '\n'), tooLong, true, nil
	}
}
