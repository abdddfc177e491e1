package life

// A Standing is what a partition has to offer to Next.
type Standing int

const (
	// Absent is not in the reader.
	Absent Standing = iota
	// InHand has a message, or an error.
	InHand
	// Coming is known to have more on its way. HasNext waits for it.
	Coming
	// Level has received the last head that was seen. HasNext is false if a fresh head shows no more.
	Level
	// Finished has ended its range, has failed, or was deleted. Nothing waits for it.
	Finished
	// Final is at the end of a terminated topic. Next returns io.EOF once all partitions are.
	Final

	// Standings is how many there are.
	Standings
)
