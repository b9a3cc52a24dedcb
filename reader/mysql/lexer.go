package mysql

import "strings"

// The bits of sql_mode that change what a statement means.
const (
	modeANSIQuotes         = 1 << 2
	modeNoBackslashEscapes = 1 << 20
	modeStrict             = 1<<21 | 1<<22
	modeRealAsFloat        = 1 << 0
	modeNoZeroDates        = 1<<23 | 1<<24
	modeInvalidDates       = 1 << 25
	modeExactEngine        = 1 << 30
	// Under these, types and values are not the usual: ORACLE, MAXDB, PAD_CHAR_TO_FULL_LENGTH.
	modeUnusual = 1<<9 | 1<<12 | 1<<31
	// modeEmptyIsNull is MariaDB's.
	modeEmptyIsNull = 1 << 32
	// modeMySQL is no bit of a server's. It makes MariaDB's own versioned comments plain ones.
	modeMySQL = 1 << 63
)

type tokenKind uint8

const (
	tokenEnd  tokenKind = iota
	tokenWord           // also a number or one mark of punctuation
	tokenName           // a quoted identifier
	tokenString
)

type token struct {
	kind tokenKind
	text string
}

// is reports whether the token is a keyword or mark, given in upper case.
func (t token) is(word string) bool { return t.kind == tokenWord && strings.EqualFold(t.text, word) }

// lex splits a statement. It drops comments, and reads what is inside versioned
// ones: the server defaces those that it did not run before it logs them.
func lex(text string, mode uint64) []token {
	var tokens []token
	versioned := false
	for len(text) > 0 {
		c, n := text[0], 1
		switch {
		case c <= ' ':
		case strings.HasPrefix(text, "/*!") || strings.HasPrefix(text, "/*M!") && mode&modeMySQL == 0:
			_, inside, _ := strings.Cut(text, "!")
			n, versioned = len(text)-len(strings.TrimLeft(inside, "0123456789")), true
		case versioned && strings.HasPrefix(text, "*/"):
			n, versioned = 2, false
		case strings.HasPrefix(text, "/*"):
			_, rest, _ := strings.Cut(text[2:], "*/")
			n = len(text) - len(rest)
		case c == '#' || strings.HasPrefix(text, "--") && (len(text) == 2 || text[2] <= ' '):
			_, rest, _ := strings.Cut(text, "\n")
			n = len(text) - len(rest)
		case c == '`' || c == '"' && mode&modeANSIQuotes != 0:
			var name string
			name, n = unquote(text, false)
			tokens = append(tokens, token{tokenName, name})
		case c == '\'' || c == '"':
			var value string
			value, n = unquote(text, mode&modeNoBackslashEscapes == 0)
			tokens = append(tokens, token{tokenString, value})
		default:
			for wordByte(c) && n < len(text) && wordByte(text[n]) {
				n++
			}
			tokens = append(tokens, token{tokenWord, text[:n]})
		}
		text = text[n:]
	}
	return tokens
}

func wordByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

// unquote reads the quoted text at the start, and says how long it was.
func unquote(text string, escapes bool) (string, int) {
	var b strings.Builder
	quote := text[0]
	for i := 1; i < len(text); i++ {
		c := text[i]
		switch {
		case c == quote && (i+1 == len(text) || text[i+1] != quote):
			return b.String(), i + 1
		case c == quote:
			i++
		case c == '\\' && escapes && i+1 < len(text):
			i++
			if c = text[i]; c == '%' || c == '_' {
				b.WriteByte('\\')
			} else if k := strings.IndexByte("0bnrtZ", c); k >= 0 {
				c = "\x00\b\n\r\t\x1a"[k]
			}
		}
		b.WriteByte(c)
	}
	return b.String(), len(text)
}
