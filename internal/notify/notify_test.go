package notify

import (
	"context"
	"errors"
	"testing"
	"time"
)

func TestContract(t *testing.T) {
	t.Run("local", func(t *testing.T) {
		local := NewLocal()
		contract(t, local, local)
	})
	t.Run("pubsub", func(t *testing.T) {
		s := newService(t)
		contract(t, s.topic, s.relay())
	})
}

func contract(t *testing.T, p Publisher, s Subscriber) {
	quiet, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := s.Wait(quiet); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with nothing announced: %v", err)
	}
	for range 3 { // with nobody waiting
		if err := p.Publish(t.Context(), []Object{{Name: "prefix/a.avro"}}); err != nil {
			t.Fatal(err)
		}
	}
	patient, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := s.Wait(patient); err != nil {
		t.Errorf("after an announcement: %v", err)
	}
}
