#include <pinfeed/tar_members.hpp>

#include "messages.hpp"

namespace pinfeed {
namespace {

class RawMembers {
 public:
  RawMembers(TarIndex index, std::vector<MemberField> fields)
      : index_(std::move(index)), fields_(std::move(fields)) {
    if (fields_.empty()) {
      for (const TarMember& member : index_.members(0)) {
        // "index" and "valid" are the loader's own fields.
        const std::string extension(member.extension);
        const bool is_taken = extension == "index" || extension == "valid";
        fields_.push_back({is_taken ? extension + "_member" : extension, extension});
      }
    }
    for (MemberField& field : fields_) {
      if (field.extensions.empty()) field.extensions = field.name;
    }
  }

  std::size_t size() const { return index_.size(); }

  Schema schema() const {
    Schema schema;
    for (const MemberField& field : fields_) {
      schema.push_back({field.name, DType::uint8, {variable}, field.collate});
    }
    return schema;
  }

  void get(std::size_t sample, Sample& out) const {
    out.begin(Phase::read);
    for (const MemberField& field : fields_) {
      if (!field.is_required && !index_.find(sample, field.extensions)) continue;
      const TarMember member = index_.at(sample, field.extensions);
      if (member.size_bytes > field.max_bytes) {
        sources::fail<SampleError>(
            "{}.{} has {}, and the limit is {}.\n  Raise the C++ library's max_bytes.",
            describe(sample), member.extension, detail::format_bytes(member.size_bytes),
            detail::format_bytes(field.max_bytes));
      }
      index_.read(member, out.bytes(field.name, member.size_bytes));
    }
  }

  void will_need(std::size_t sample) const {
    for (const MemberField& field : fields_) {
      const auto member = index_.find(sample, field.extensions);
      if (member && member->size_bytes <= field.max_bytes) index_.will_need(*member);
    }
  }

  void locate(std::size_t sample, ByteRanges& ranges) const {
    for (const MemberField& field : fields_) {
      const auto member = index_.find(sample, field.extensions);
      if (member && member->size_bytes <= field.max_bytes) index_.locate(*member, ranges);
    }
  }

  bool is_remote() const { return index_.is_remote(); }
  std::string describe(std::size_t sample) const { return index_.describe(sample); }
  std::uint64_t fingerprint() const { return index_.fingerprint(); }
  std::uint64_t content_fingerprint(std::size_t reads) const {
    return index_.content_fingerprint(reads);
  }

 private:
  TarIndex index_;
  std::vector<MemberField> fields_;
};

}  // namespace

AnyDataset tar_members(TarIndex index, std::vector<MemberField> fields) {
  return RawMembers(std::move(index), std::move(fields));
}

}  // namespace pinfeed
