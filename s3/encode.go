package s3

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
)

var (
	keyElement = regexp.MustCompile(`<(Key|Prefix|Delimiter|StartAfter|(?:Next)?(?:Key)?Marker)>([^<]*)`)
	listingEnd = regexp.MustCompile(`</List(Bucket|MultipartUploads)Result>`)
)

// encodeListing applies encoding-type=url, which the library ignores, to the library's reply.
func (c *call) encodeListing(library http.Handler) error {
	plain := httptest.NewRecorder()
	library.ServeHTTP(plain, c.request)
	body := keyElement.ReplaceAllStringFunc(plain.Body.String(), func(element string) string {
		tag, text, _ := strings.Cut(element, ">")
		return tag + ">" + url.QueryEscape(html.UnescapeString(text))
	})
	c.reply.Header().Set("Content-Type", "application/xml")
	c.reply.WriteHeader(plain.Code)
	_, _ = io.WriteString(&c.reply, listingEnd.ReplaceAllString(body, "<EncodingType>url</EncodingType>$0")) // Only the client can have failed.
	return nil
}
