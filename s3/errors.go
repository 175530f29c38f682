package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/untorn-kv/untorn"
	"github.com/untorn-kv/untorn/objects"
	"github.com/versity/versitygw/s3err"
)

func refusal(status int, code, format string, args ...any) s3err.APIError {
	return s3err.APIError{HTTPStatusCode: status, Code: code, Description: fmt.Sprintf(format, args...)}
}

func invalidArgument(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "InvalidArgument", format, args...)
}

func invalidRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, "InvalidRequest", format, args...)
}

func notImplemented(what string) error {
	return refusal(http.StatusNotImplemented, "NotImplemented", "This server does not implement %s.", what)
}

// explain turns any error into one for the client, and logs those that are the server's own.
func (c *call) explain(err error) s3err.S3Error {
	var known s3err.S3Error
	switch {
	case errors.As(err, &known):
		return known
	case errors.Is(err, objects.ErrNotFound) && c.query().Has("uploadId"):
		return s3err.GetNoSuchUploadErr(string(c.query().Peek("uploadId")))
	case errors.Is(err, objects.ErrNotFound):
		return s3err.GetAPIError(s3err.ErrNoSuchKey)
	case errors.Is(err, objects.ErrCondition):
		return s3err.GetAPIError(s3err.ErrPreconditionFailed)
	case errors.Is(err, objects.ErrPart):
		return s3err.GetAPIError(s3err.ErrInvalidPart)
	case errors.Is(err, untorn.ErrTooLarge):
		return s3err.GetAPIError(s3err.ErrMetadataTooLarge)
	case c.request.Context().Err() != nil && errors.Is(err, c.request.Context().Err()):
		return errCutShort
	}
	// The cause names the volume's path, which is not for clients.
	c.Logger.Error("request failed", "method", c.request.Method, "path", c.request.URL.EscapedPath(), "error", err)
	if errors.Is(err, untorn.ErrFull) {
		return refusal(http.StatusInsufficientStorage, "InsufficientStorage", "The volume is full. Delete objects, or let it grow.")
	}
	return refusal(http.StatusInternalServerError, "InternalError", "The server's log has the cause.")
}
