package mysqltest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports are below those that the kernel gives to outgoing connections and to listeners on port 0.
const firstPort, portCount = 20000, 12000

// reservations are kept open as long as the process lives.
var reservations sync.Map

// FreeAddress returns a loopback address that nothing listens on, and that no other test will be given.
// So a server can stop and start again there. A UDP socket on the same port marks it as taken for other processes.
func FreeAddress() (string, error) {
	for range 1000 {
		address := fmt.Sprint("127.0.0.1:", firstPort+rand.IntN(portCount))
		reservation, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		reservations.Store(address, reservation)
		if listener, err := net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("no loopback port is free")
}
