package screen

import "slices"

const (
	gap = 2
	// minNameWidth is the least width that a narrow screen leaves to the first column.
	minNameWidth = 24
)

// Visibility says when a column is shown.
type Visibility int

const (
	// Always columns are never left out.
	Always Visibility = iota
	// IfFits columns are left out, the last first, until the table fits.
	IfFits
	// IfWide columns come only with -o wide.
	IfWide
)

// Column describes one column of a table of T.
type Column[T any] struct {
	Title string
	Show  Visibility
	Cell  func(T) Line
}

type filledColumn struct {
	show  Visibility
	cells []Line
	width int
}

func fill[T any](columns []Column[T], rows []T, wide bool) []filledColumn {
	var filled []filledColumn
	for _, c := range columns {
		if c.Show == IfWide && !wide {
			continue
		}
		f := filledColumn{show: c.Show, cells: []Line{Bold.Text(c.Title)}}
		for _, row := range rows {
			cell := c.Cell(row)
			if cell.Width() == 0 {
				cell = Faint.Text("-")
			}
			f.cells = append(f.cells, cell)
		}
		for _, cell := range f.cells {
			f.width = max(f.width, cell.Width())
		}
		filled = append(filled, f)
	}
	return filled
}

func widthOf(columns []filledColumn) int {
	total := -gap
	for _, c := range columns {
		total += c.width + gap
	}
	return total
}

// Fits reports whether a table fits the screen with no column left out.
func Fits[T any](s Screen, columns []Column[T], rows []T) bool {
	return widthOf(fill(columns, rows, s.Wide)) <= s.Width
}

// Table aligns rows. The first column holds names, which people copy, so it is never truncated. On a terminal
// a long name gets its own line. In a pipe the row stays on one line, for grep.
func Table[T any](s Screen, columns []Column[T], rows []T) []Line {
	filled := fill(columns, rows, s.Wide)
	if !s.Wide {
		longest := filled[0].width
		filled[0].width = min(longest, minNameWidth)
		for i := len(filled) - 1; i > 0 && widthOf(filled) > s.Width; i-- {
			if filled[i].show == IfFits {
				filled = slices.Delete(filled, i, i+1)
			}
		}
		if available := max(0, s.Width-widthOf(filled)); s.Terminal() {
			filled[0].width = min(longest, filled[0].width+available)
		} else {
			filled[0].width = longest
		}
	}

	var lines []Line
	for row := range len(rows) + 1 {
		var line Line
		for i, c := range filled {
			cell := c.cells[row]
			if i == 0 && cell.Width() > c.width {
				lines, cell = append(lines, cell), nil
			}
			line = append(line, cell.Pad(c.width+gap)...)
		}
		lines = append(lines, line)
	}
	return lines
}
