package podquery

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var start = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

func stamped(at time.Duration, text string) string {
	return start.Add(at).Format(time.RFC3339Nano) + " " + text + "\n"
}

// serve returns the lines that a kubelet would send for a cursor.
func serve(lines []string, after Cursor) *bytes.Buffer {
	var log bytes.Buffer
	for _, line := range lines {
		if at, _ := SplitLine([]byte(line)); !at.Before(after.Since()) {
			log.WriteString(line)
		}
	}
	return &log
}

func TestFollowingNeitherLosesNorRepeatsALine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			lines     []string
			delivered bytes.Buffer
			cursor    Cursor
			now       time.Duration
		)
		read := func(unfinished string) (more bool) {
			log := serve(lines, cursor)
			log.WriteString(unfinished)
			page, err := ReadPage(log, cursor, false)
			if err == nil {
				cursor, err = ParseCursor(page.Next.String())
			}
			if err != nil || page.Gap || len(page.Lines) > MaxLog {
				t.Fatalf("error %v, gap %t, %d bytes", err, page.Gap, len(page.Lines))
			}
			delivered.Write(page.Lines)
			return page.More
		}
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			// Lines share timestamps and text, and are a little out of order.
			now += rapid.SampledFrom([]time.Duration{0, 0, time.Nanosecond, 400 * time.Millisecond, 3 * time.Second}).Draw(t, "pause")
			late := rapid.SampledFrom([]time.Duration{0, 0, time.Millisecond, 500 * time.Millisecond}).Draw(t, "late")
			text := rapid.SampledFrom([]string{"", "a", "a", "b", strings.Repeat("long", MaxLog/10)}).Draw(t, "text")
			lines = append(lines, stamped(now-late, text))
			if rapid.Bool().Draw(t, "read") {
				read(rapid.SampledFrom([]string{"", strings.TrimSuffix(stamped(now, "half a li"), "\n")}).Draw(t, "unfinished"))
			}
		}
		for range lines {
			if !read("") {
				break
			}
		}
		if want := strings.Join(lines, ""); delivered.String() != want {
			t.Fatalf("got %d lines of %d bytes, want %d of %d", bytes.Count(delivered.Bytes(), []byte("\n")), delivered.Len(), len(lines), len(want))
		}
	})
}

func TestAPageAdmitsWhatItLacks(t *testing.T) {
	first, err := ReadPage(strings.NewReader(stamped(0, "read")), Cursor{}, false)
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		log   string
		ended bool
		want  string
	}{
		"a rotated log":               {stamped(time.Second, "new"), false, "1 lines, gap true, cut false, error <nil>"},
		"an empty log after rotation": {"", false, "0 lines, gap false, cut false, error <nil>"},
		"last words with no newline":  {stamped(0, "read") + strings.TrimSpace(stamped(1, "bye")), true, "1 lines, gap false, cut false, error <nil>"},
		"a line beyond the limit":     {stamped(0, "read") + stamped(1, strings.Repeat("a", 3*MaxLog)), false, "1 lines, gap false, cut true, error <nil>"},
		"a kubelet's error":           {"unable to retrieve container logs", false, "0 lines, gap false, cut false, error " + ErrNoLog.Error()},
		"an exit after a rotation":    {"", true, "0 lines, gap true, cut false, error <nil>"},
		"the rest of an earlier line": {"done\n" + stamped(0, "read") + stamped(1, "new"), false, "1 lines, gap false, cut false, error <nil>"},
	} {
		page, err := ReadPage(strings.NewReader(tc.log), first.Next, tc.ended)
		if got := fmt.Sprintf("%d lines, gap %t, cut %t, error %v", bytes.Count(page.Lines, []byte("\n")), page.Gap, page.LongLineCut, err); got != tc.want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestATailOfOneUnfinishedLineGoesOnFromThatLine(t *testing.T) {
	page, err := ReadPage(strings.NewReader(strings.TrimSpace(stamped(time.Hour, "Working..."))), Cursor{}, false)
	if err != nil || len(page.Lines) > 0 || !page.Next.Since().Equal(start.Add(time.Hour)) {
		t.Errorf("got %+v and %v", page, err)
	}
}
