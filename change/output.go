package change

// Output takes the Avro records of one table. It is the seam between the
// reader and the writer, which do not know each other.
type Output interface {
	// Append adds one record, given as its envelope and its payload. It keeps
	// neither slice.
	Append(sequence int64, envelope, payload []byte) error
}

// Chunk is the output for one part of a backfill. Its rows reach a cut all
// together or not at all.
type Chunk interface {
	Output
	// Close ends the chunk, on the goroutine that filled it.
	Close() error
	// Keep adds the closed chunk to the next cut, on the goroutine that cuts.
	Keep()
	// Discard drops a chunk that was not kept.
	Discard()
}
