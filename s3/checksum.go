package s3

import (
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"reflect"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/minio/crc64nvme"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

type algorithm = types.ChecksumAlgorithm

// defaultAlgorithm is the checksum of an object for which the client names none, as in S3.
const defaultAlgorithm = types.ChecksumAlgorithmCrc64nvme

// A checksum is stored as ALGORITHM:value, with the value as S3 gives it: in base64, and followed by a
// hyphen and the number of parts if it is a checksum of checksums. A part may have two, separated by a space.
type checksum struct {
	algorithm algorithm
	value     string
}

func (s checksum) String() string { return string(s.algorithm) + ":" + s.value }

// storedChecksum returns the stored checksum of an algorithm, or the first one if the algorithm is empty.
func storedChecksum(stored string, wanted algorithm) checksum {
	for field := range strings.FieldsSeq(stored) {
		name, value, _ := strings.Cut(field, ":")
		// A Go program may have stored any text.
		if a := algorithm(name); (wanted == "" || a == wanted) && utils.IsChecksumAlgorithmValid(a) == nil {
			return checksum{a, value}
		}
	}
	return checksum{}
}

func (s checksum) kind() types.ChecksumType {
	switch {
	case s.value == "":
		return ""
	case strings.Contains(s.value, "-"):
		return types.ChecksumTypeComposite
	}
	return types.ChecksumTypeFullObject
}

// The library's structs have a field for each algorithm, such as ChecksumCRC32.

// setIn sets the checksum's field in the struct that out points to.
func (s checksum) setIn(out any) {
	if s.value != "" {
		reflect.ValueOf(out).Elem().FieldByName("Checksum" + string(s.algorithm)).Set(reflect.ValueOf(&s.value))
	}
}

// checksumsIn returns the checksums that are set in the struct that in points to.
func checksumsIn(in any) (sums []checksum) {
	fields := reflect.ValueOf(in).Elem()
	for _, a := range defaultAlgorithm.Values() {
		if field := fields.FieldByName("Checksum" + string(a)); !field.IsNil() {
			sums = append(sums, checksum{a, field.Elem().String()})
		}
	}
	return sums
}

func hashType(a algorithm) utils.HashType { return utils.HashType(strings.ToLower(string(a))) }

// A summedBody computes checksums of a body, and is an [objects.ChecksumReader].
type summedBody struct {
	io.Reader
	sums []func() checksum
}

func (b *summedBody) Checksum() string {
	fields := make([]string, len(b.sums))
	for i, sum := range b.sums {
		fields[i] = sum().String()
	}
	return strings.Join(fields, " ")
}

// compute adds a checksum. If want has a value, the body ends in an error unless it has that value.
func (b *summedBody) compute(want checksum) {
	var value func() string
	if want.algorithm == types.ChecksumAlgorithmCrc64nvme {
		r := &crc64Reader{source: b.Reader, hash: crc64nvme.New(), want: want.value}
		b.Reader, value = r, r.sum
	} else {
		r := verifying(b.Reader, want.value, hashType(want.algorithm))
		b.Reader, value = r, r.Sum
	}
	b.sums = append(b.sums, func() checksum { return checksum{want.algorithm, value()} })
}

// receive returns the request's object or part, with the checksum that the client gives in a header or a
// trailer. in is the library's struct for the request, and declared is the algorithm that the library found.
func (c *call) receive(in any, body io.Reader, size int64, declared algorithm) (*summedBody, algorithm, error) {
	summed := &summedBody{Reader: c.decoded(body, size)}
	if trailer, ok := body.(middlewares.ChecksumReader); ok && trailer.Algorithm() != "" {
		summed.sums = append(summed.sums, func() checksum { return checksum{declared, trailer.Checksum()} })
		if c.header.Get(contentSHA256) != "STREAMING-AWS4-HMAC-SHA256-PAYLOAD" {
			return summed, declared, nil // The library verifies the trailer.
		}
	}
	if c.header.Get("X-Amz-Trailer") != "" {
		return nil, "", s3err.GetAPIError(s3err.ErrMalformedTrailer)
	}
	if declared == "" && c.route.body != objectForm {
		return summed, "", nil
	}
	for _, given := range checksumsIn(in) { // The library allows only one.
		summed.compute(given)
		declared = given.algorithm
	}
	return summed, declared, nil
}

// A crc64Reader is many times faster than the library's, which matters because every put needs one.
type crc64Reader struct {
	source io.Reader
	hash   hash.Hash
	want   string
}

func (r *crc64Reader) sum() string { return base64.StdEncoding.EncodeToString(r.hash.Sum(nil)) }

func (r *crc64Reader) Read(p []byte) (int, error) {
	n, err := r.source.Read(p)
	r.hash.Write(p[:n])
	if errors.Is(err, io.EOF) && r.want != "" && r.sum() != r.want {
		err = s3err.GetChecksumBadDigestErr(types.ChecksumAlgorithmCrc64nvme)
	}
	return n, err
}
