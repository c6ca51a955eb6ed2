// Every other layer includes this, for all of core/ and the standard headers that nearly every file needs.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "quilt/core/limits.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/rule.hpp"
#include "quilt/core/status.hpp"
#include "quilt/core/vector.hpp"
