package sink

import "os"

// An Ending is how the bytes before the next write end.
type Ending int

const (
	// Whole is a newline, nothing at all, or an output that is not a file.
	Whole Ending = iota
	// Torn is the middle of a line, as a full disk or a kill leaves it.
	Torn
	// Unknown is a file that has bytes and cannot be read.
	Unknown
)

// Ending looks at the byte before the next write. A shell opens the output for
// writing only, so that takes opening the file again.
func (s *Sink) Ending() Ending {
	info, err := s.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return Whole
	}
	offset := writeOffset(s.file, info)
	if offset == 0 {
		return Whole
	}
	again, err := os.Open(pathOf(s.file, info))
	if err != nil {
		return Unknown
	}
	defer again.Close()
	if found, err := again.Stat(); err != nil || !os.SameFile(info, found) {
		return Unknown
	}
	var last [1]byte
	if _, err := again.ReadAt(last[:], offset-1); err != nil {
		return Unknown
	}
	if last[0] != '\n' {
		return Torn
	}
	return Whole
}
