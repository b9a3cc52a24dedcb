package parquetfile

import "encoding/binary"

// appendHybrid appends numbers of so many bits each in Parquet's mix of runs and bit-packing, which the library does not export.
func appendHybrid(out []byte, numbers []uint16, width int) []byte {
	const shortestRun = 16
	packed := 0 // numbers wait to be packed, in groups of 8
	for packed < len(numbers) {
		rest, run := numbers[packed:], 1
		for run < len(rest) && rest[run] == rest[0] {
			run++
		}
		if run < shortestRun {
			packed = min(packed+8, len(numbers))
			continue
		}
		out = appendRun(appendGroups(out, numbers[:packed], width), rest[0], run, width)
		numbers, packed = rest[run:], 0
	}
	return appendGroups(out, numbers, width)
}

func appendRun(out []byte, number uint16, count, width int) []byte {
	out = append(binary.AppendUvarint(out, uint64(count)<<1), byte(number))
	if width > 8 {
		out = append(out, byte(number>>8))
	}
	return out
}

func appendGroups(out []byte, numbers []uint16, width int) []byte {
	if len(numbers) == 0 {
		return out
	}
	return appendPacked(binary.AppendUvarint(out, uint64(len(numbers)+7)/8<<1|1), numbers, width)
}

// appendPacked fills the last group of 8 with zeros.
func appendPacked(out []byte, numbers []uint16, width int) []byte {
	end := len(out) + (len(numbers)+7)/8*width
	waiting, bits := uint32(0), 0
	for _, n := range numbers {
		waiting |= uint32(n) << bits
		for bits += width; bits >= 8; bits -= 8 {
			out, waiting = append(out, byte(waiting)), waiting>>8
		}
	}
	for len(out) < end {
		out, waiting = append(out, byte(waiting)), 0
	}
	return out
}
