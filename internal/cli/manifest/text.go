package manifest

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// Files that were joined with cat have a byte-order mark at the start of each part.
var lineEnds = strings.NewReplacer("\r\n"+byteOrderMark, "\n", "\n"+byteOrderMark, "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns UTF-8 with plain line ends.
func decodeText(data []byte) (string, *Error) {
	if wide := encodingOf(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", fault(0, "%v", err)
		}
	}
	// DOS ends a file with Ctrl-Z.
	source := lineEnds.Replace(strings.TrimSuffix(strings.TrimLeft(string(data), byteOrderMark), "\x1a"))
	for i, r := range source {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(source[i:], "\ufffd"):
			return "", fault(lineAt(source, i), "this line isn't UTF-8; save the file as UTF-8")
		case r < unicode.MaxASCII && unicode.IsControl(r) && r != '\n' && r != '\t':
			return "", fault(lineAt(source, i), "this line has the control character %U; is it a text file?", r)
		}
	}
	return source, nil
}

// encodingOf is nil for UTF-8. Without a byte-order mark, a first character in ASCII gives the others away.
func encodingOf(data []byte) encoding.Encoding {
	starts := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 4:
		return nil
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe") || data[1] == 0:
		return utf.UTF16(utf.LittleEndian, utf.IgnoreBOM)
	case starts("\xfe\xff") || data[0] == 0:
		return utf.UTF16(utf.BigEndian, utf.IgnoreBOM)
	default:
		return nil
	}
}

func lineAt(source string, offset int) int { return 1 + strings.Count(source[:offset], "\n") }
