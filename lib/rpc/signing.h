#pragma once

#include <string>
#include <string_view>

namespace deepscale::rpc {

/// `bytes` unpredictable bytes, in hexadecimal.
std::string random_hex(size_t bytes);

/// HMAC-SHA256, in hexadecimal.
std::string sign(std::string_view key, std::string_view message);

/// Takes the same time wherever the signature is wrong.
bool is_signed(std::string_view key, std::string_view message, std::string_view signature);

/// The key of one job. It reveals neither the master key nor another job's.
std::string job_key(std::string_view master_key, std::string_view job_uid);

/// What a job's ranks show each other. It does not reveal the job's key, and so signs no call.
std::string rendezvous_key(std::string_view job_key);

/// Tells one master key from another, and may be shown to anybody.
std::string master_key_id(std::string_view master_key);

}  // namespace deepscale::rpc
