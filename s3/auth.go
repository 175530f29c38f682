package s3

import (
	"regexp"

	"github.com/johannesboyne/gofakes3"
	"github.com/rclone/gofakes3/signature"
)

// accessKeyForm is what an Authorization header can carry, and the signature's check accepts.
var accessKeyForm = regexp.MustCompile(`^[A-Za-z0-9._@+-]{3,}$`)

// authorize checks the signature over the request's method, URL and headers. The body is checkBody's.
func (c *call) authorize() error {
	verdict := signature.V4SignVerifyWithLookup(c.request, func(accessKey string) (string, bool) {
		return c.SecretKey, accessKey == c.AccessKey
	})
	if verdict == signature.ErrNone {
		return nil
	}
	why := signature.GetAPIError(verdict)
	return refusal{why.HTTPStatusCode, gofakes3.ErrorCode(why.Code), why.Description}
}
