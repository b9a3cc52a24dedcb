package duckdb

/*
#include <stdint.h>
#include <stdlib.h>
void feedBind(void *);
void feedInit(void *);
void feedThread(void *);
void feedRows(void *, void *);
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"

	"millrace/change/row"
	"millrace/merger/warehouse"

	duck "github.com/duckdb/duckdb-go-bindings"
)

// feedFunction is the table function through which DuckDB's threads take batches.
// Its argument is the handle of a feed. It is not among those that a query may call.
const feedFunction = "millrace_feed"

// feed is an INSERT that is under way. While one goroutine decodes batches,
// several of DuckDB's threads append and compress them, which costs more.
type feed struct {
	columns []warehouse.Column
	types   []duck.LogicalType

	free, full chan *row.Batch
	seats      []seat
	seated     atomic.Int32

	done chan struct{}
	err  error
}

// seat holds the batch that one thread is reading. Its strings are not copied until the thread asks for the next.
type seat struct {
	feed  *feed
	batch *row.Batch
	pins  runtime.Pinner
}

func (s *seat) leave() {
	if s.pins.Unpin(); s.batch != nil {
		s.feed.free <- s.batch
		s.batch = nil
	}
}

// start runs the insert until full is closed. The connection is the feed's until it is done.
func (f *feed) start(c *conn, into string) {
	go func() {
		defer close(f.done)
		handle := cgo.NewHandle(f)
		defer handle.Delete()
		f.err = c.exec(fmt.Sprintf("INSERT INTO %s FROM %s(%d::UBIGINT)", into, feedFunction, handle))
		for i := range f.seats {
			f.seats[i].leave()
		}
	}()
}

func registerFeed(c *conn) error {
	function, argument := duck.CreateTableFunction(), duck.CreateLogicalType(duck.TypeUBigInt)
	defer duck.DestroyTableFunction(&function)
	defer duck.DestroyLogicalType(&argument)
	duck.TableFunctionSetName(function, feedFunction)
	duck.TableFunctionAddParameter(function, argument)
	duck.TableFunctionSetBind(function, C.feedBind)
	duck.TableFunctionSetInit(function, C.feedInit)
	duck.TableFunctionSetLocalInit(function, C.feedThread)
	duck.TableFunctionSetFunction(function, C.feedRows)
	if duck.RegisterTableFunction(c.handle, function) == duck.StateError {
		return errors.New("DuckDB refuses the function " + feedFunction)
	}
	return nil
}

// boxed is a number in memory that DuckDB may keep, and free.
func boxed(n uintptr) unsafe.Pointer {
	box := C.malloc(C.sizeof_uintptr_t)
	*(*uintptr)(box) = n
	return box
}

func feedIn(box unsafe.Pointer) *feed { return (*cgo.Handle)(box).Value().(*feed) }

//export feedBind
func feedBind(pointer unsafe.Pointer) {
	info := duck.BindInfo{Ptr: pointer}
	argument := duck.BindGetParameter(info, 0)
	defer duck.DestroyValue(&argument)
	box := boxed(uintptr(duck.GetUInt64(argument)))
	duck.BindSetBindData(info, box, C.free)
	f := feedIn(box)
	for i, c := range f.columns {
		duck.BindAddResultColumn(info, c.Name, f.types[i])
	}
}

//export feedInit
func feedInit(pointer unsafe.Pointer) {
	info := duck.InitInfo{Ptr: pointer}
	duck.InitSetMaxThreads(info, duck.IdxT(len(feedIn(duck.InitGetBindData(info)).seats)))
}

//export feedThread
func feedThread(pointer unsafe.Pointer) {
	info := duck.InitInfo{Ptr: pointer}
	duck.InitSetInitData(info, boxed(uintptr(feedIn(duck.InitGetBindData(info)).seated.Add(1)-1)), C.free)
}

//export feedRows
func feedRows(pointer, output unsafe.Pointer) {
	info, chunk := duck.FunctionInfo{Ptr: pointer}, duck.DataChunk{Ptr: output}
	f := feedIn(duck.FunctionGetBindData(info))
	s := &f.seats[*(*uintptr)(duck.FunctionGetLocalInitData(info))]
	s.leave()
	if s.feed, s.batch = f, <-f.full; s.batch == nil {
		return
	}
	for i, values := range warehouse.Vectors(s.batch) {
		fill(duck.DataChunkGetVector(chunk, duck.IdxT(i)), f.columns[i].Type, values, &s.pins)
	}
	duck.DataChunkSetSize(chunk, duck.IdxT(s.batch.Rows))
}
