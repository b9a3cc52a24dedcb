// Package console is the daemon's pages. They are plain scripts that use its API, and load nothing from elsewhere.
//
// Names and values only ever become text nodes, and a browser runs no script but
// the two whose hashes it is given. TestConsole in e2e/console holds it to that.
package console

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
)

var (
	//go:embed door.html
	door string
	//go:embed door.js
	doorScript string
	//go:embed door.css
	doorStyle string
	//go:embed console.css
	style string
	//go:embed scripts
	scripts embed.FS
)

// script is all of them in one scope.
var script = sync.OnceValue(func() string {
	names, _ := fs.Glob(scripts, "scripts/*.js") // neither call fails on what is embedded
	all := []byte("(() => {\n'use strict';\n")
	for _, name := range names {
		text, _ := scripts.ReadFile(name)
		all = append(all, text...)
	}
	return string(all) + "start();\n})();\n"
})

var policy = sync.OnceValue(func() string {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return " 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	return "default-src 'none'; script-src" + hash(doorScript) + hash(script()) + "; style-src" + hash(doorStyle) + hash(style) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
})

// Policy is the Content-Security-Policy of every answer.
func Policy() string { return policy() }

// Door is the page that asks for the token, and then fetches the console with it. It says nothing of the daemon.
func Door(w http.ResponseWriter, code int) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = strings.NewReplacer("/*style*/", doorStyle, "/*script*/", doorScript).WriteString(w, door) // the caller may have left
}

// Handler answers callers that have the token.
func Handler() http.Handler {
	text := func(kind, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind+"; charset=utf-8")
			_, _ = io.WriteString(w, body) // the caller may have left
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { Door(w, http.StatusOK) })
	mux.Handle("GET /console.js", text("text/javascript", script()))
	mux.Handle("GET /console.css", text("text/css", style))
	return mux
}
