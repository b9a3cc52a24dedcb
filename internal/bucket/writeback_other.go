//go:build !linux

package bucket

func writeBack(string, int64, int64) {}
