package mysql

import (
	"encoding/hex"
	"net/netip"
	"strconv"
)

// plugged reports whether a type is one of MariaDB's that the log has as bytes, and that are read as text.
func plugged(dataType string) bool {
	return dataType == "uuid" || dataType == "inet4" || dataType == "inet6"
}

// appendPlugged prints such a value as MariaDB does. The log drops the zeros at its end.
func appendPlugged(dst []byte, dataType string, stored []byte) []byte {
	var b [16]byte
	copy(b[:], stored)
	switch dataType {
	case "inet4":
		return netip.AddrFrom4([4]byte(b[:])).AppendTo(dst)
	case "inet6":
		return appendInet6(dst, b)
	}
	for i := range b {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, b[i:i+1])
	}
	return dst
}

// appendInet6 differs from RFC 5952: it shortens even one group of zeros, and has both embeddings of IPv4.
func appendInet6(dst []byte, b [16]byte) []byte {
	group := func(i int) uint64 { return bigEndian(b[2*i : 2*i+2]) }
	gap, length := -1, 0
	for i, run := 0, 0; i < 8; i++ {
		if run++; group(i) != 0 {
			run = 0
		} else if run > length {
			gap, length = i+1-run, run
		}
	}
	for i := 0; i < 8; i++ {
		switch {
		case i == gap:
			if dst, i = append(dst, ':'), i+length-1; gap == 0 {
				dst = append(dst, ':')
			}
		case i == 6 && gap == 0 && (length == 6 || length == 5 && group(5) == 0xffff):
			return netip.AddrFrom4([4]byte(b[12:])).AppendTo(dst)
		default:
			if dst = strconv.AppendUint(dst, group(i), 16); i < 7 {
				dst = append(dst, ':')
			}
		}
	}
	return dst
}
