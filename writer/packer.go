package writer

import (
	"cmp"
	"sync"

	"millrace/avro"
)

const (
	// queuedBlocks may wait for the packer, which evens out its pace and the reader's.
	queuedBlocks = 8
	// largeBlock is the size from which a block is not left waiting, so that memory follows one large row and not many.
	largeBlock = 4 << 20
)

// packer compresses and writes blocks, in order. Unless it is inline, it does
// so on a goroutine of its own, which lives from a block until the next wait.
type packer struct {
	inline  bool
	queue   chan job
	emptied chan packed
	running sync.WaitGroup
	scratch []byte
	err     error
}

type job struct {
	*series
	block block
}

type packed struct {
	records []byte
	err     error
}

// add takes a block, and returns empty memory for another. A failure is returned by a later call, and by all after it.
func (p *packer) add(s *series, b block) (spare []byte, err error) {
	if p.inline || len(b.records) >= largeBlock {
		return avro.Recycle(b.records), p.now(s, b)
	}
	if p.queue == nil {
		// Each block that is queued or being written has a place for its result.
		p.queue, p.emptied = make(chan job, queuedBlocks), make(chan packed, queuedBlocks+2)
		queue := p.queue
		p.running.Go(func() {
			for j := range queue {
				p.emptied <- packed{avro.Recycle(j.block.records), j.store(j.block, &p.scratch)}
			}
		})
	}
	p.queue <- job{s, b}
	select {
	case done := <-p.emptied:
		spare, p.err = done.records, cmp.Or(p.err, done.err)
	default:
	}
	return spare, p.err
}

// now writes a block on the caller's goroutine, after those that wait.
func (p *packer) now(s *series, b block) error {
	if p.wait() == nil && b.rows > 0 {
		p.err = s.store(b, &p.scratch)
	}
	return p.err
}

// wait returns once every block is written.
func (p *packer) wait() error {
	if p.queue != nil {
		close(p.queue)
		p.running.Wait()
		close(p.emptied)
		for done := range p.emptied {
			p.err = cmp.Or(p.err, done.err)
		}
		p.queue = nil
	}
	return p.err
}
