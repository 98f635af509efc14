package screen

import (
	"regexp"
	"slices"
	"strings"
)

// Paragraph wraps text to the screen, indenting all lines but the first.
func (s Screen) Paragraph(text Line) []Line {
	return s.wrapIndented(nil, spaces(2), text)
}

// Fold wraps a message on a terminal, and leaves it on one line in a pipe, for grep. A word or command that is
// wider than the screen isn't broken, so that it can still be copied.
func (s Screen) Fold(text Line) []Line {
	if !s.Terminal() {
		return []Line{text}
	}
	lines := []Line{nil}
	for i, phrase := range phrases(text) {
		if i > 0 && lines[len(lines)-1].Width()+phrase.trimmedWidth() > s.Width {
			lines = append(lines, spaces(2))
		}
		lines[len(lines)-1] = append(lines[len(lines)-1], phrase...)
	}
	return lines
}

// trimmedWidth is the width without the spaces at the end.
func (l Line) trimmedWidth() int { return Plain.Text(l.String()).Width() }

// wrapIndented wraps text. first is the prefix of the first line, and rest is the prefix of the other lines.
func (s Screen) wrapIndented(first, rest, text Line) []Line {
	var lines []Line
	line, empty := slices.Clone(first), true
	breakLine := func() {
		lines = append(lines, line)
		line, empty = slices.Clone(rest), true
	}
	var units []Line
	for _, phrase := range phrases(text) {
		if rest.Width()+phrase.trimmedWidth() <= s.Width || s.canBreakCommand(phrase) {
			units = append(units, phrase)
		} else {
			units = append(units, words(phrase)...)
		}
	}
	for _, word := range units {
		visible := word.trimmedWidth()
		if rest.Width()+visible > s.Width && s.canBreakCommand(word) {
			if !empty || len(lines) == 0 && first.trimmedWidth() > 0 {
				lines = append(lines, line)
			}
			command := s.breakCommand(word)
			lines, line, empty = append(lines, command[:len(command)-1]...), command[len(command)-1], false
			continue
		}
		if !empty && line.Width()+visible > s.Width {
			breakLine()
		}
		if line.Width()+visible <= s.Width {
			line, empty = append(line, word...), false
			continue
		}
		// A word wider than the screen, such as an image with its digest.
		for _, part := range word {
			for _, r := range part.text {
				if !empty && r != ' ' && line.Width()+columnsOf(r) > s.Width {
					breakLine()
				}
				line, empty = append(line, span{text: string(r), style: part.style}), false
			}
		}
	}
	return append(lines, line)
}

const commandIndent, continuation = 2, `\`

// canBreakCommand reports whether a phrase is a command that can be broken between its words.
func (s Screen) canBreakCommand(phrase Line) bool {
	parts := words(phrase)
	return len(parts) > 1 && !slices.ContainsFunc(parts, func(word Line) bool { return commandIndent+word.Width()+len(continuation) > s.Width })
}

// breakCommand breaks a command with backslashes, and draws no tree beside it, so that it can be pasted.
func (s Screen) breakCommand(command Line) []Line {
	lines := []Line{spaces(commandIndent)}
	for _, word := range words(command) {
		if last := &lines[len(lines)-1]; last.Width()+word.Width()+len(continuation) > s.Width {
			*last = append(*last, span{text: continuation})
			lines = append(lines, spaces(commandIndent))
		}
		lines[len(lines)-1] = append(lines[len(lines)-1], word...)
	}
	return lines
}

var (
	commandStart = regexp.MustCompile(`^"?kubectl$`)
	commandEnd   = regexp.MustCompile(`[".,;:]$`)
)

// phrases splits text into words, but keeps a kubectl command together up to the next punctuation, because
// people paste it.
func phrases(text Line) []Line {
	var all []Line
	inCommand := false
	for _, word := range words(text) {
		if inCommand {
			all[len(all)-1] = append(all[len(all)-1], word...)
		} else {
			all = append(all, word)
		}
		inCommand = (inCommand || commandStart.MatchString(word.String())) && !commandEnd.MatchString(word.String())
	}
	return all
}

// words splits text. Each word keeps the spaces after it.
func words(text Line) []Line {
	var all []Line
	ended := true
	for _, s := range text {
		for piece := range strings.SplitAfterSeq(s.text, " ") {
			if piece == "" {
				continue
			}
			if len(all) == 0 || (ended && piece != " ") {
				all = append(all, nil)
			}
			all[len(all)-1] = append(all[len(all)-1], span{text: piece, style: s.style})
			ended = strings.HasSuffix(piece, " ")
		}
	}
	return all
}

// Node is an entry of a tree.
type Node struct {
	Label    Line
	Children []Node
}

// Tree draws nodes as the children of the preceding line.
func (s Screen) Tree(nodes []Node) []Line { return s.branches("", nodes) }

func (s Screen) branches(indent string, nodes []Node) []Line {
	var lines []Line
	for i, node := range nodes {
		branch, childIndent := "├─ ", "│  "
		if i == len(nodes)-1 {
			branch, childIndent = "└─ ", "   "
		}
		lines = append(lines, s.wrapIndented(Faint.Text(indent+branch), Faint.Text(indent+childIndent), node.Label)...)
		lines = append(lines, s.branches(indent+childIndent, node.Children)...)
	}
	return lines
}
